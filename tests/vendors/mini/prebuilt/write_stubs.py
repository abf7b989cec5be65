import sys

from nvidia.dali.ops._signatures import gen_all_signatures

for api in ("fn", "ops", "dynamic"):
    gen_all_signatures(sys.argv[1], api)
