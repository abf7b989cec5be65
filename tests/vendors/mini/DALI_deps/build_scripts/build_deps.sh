#!/bin/bash -e
# The real script installs to /usr/local when it is not told otherwise; this one refuses.
prefix=${HOST_INSTALL_PREFIX:?}
test "$CC_COMP" = gcc

# Like the real one it edits its sources, so it works only once in a tree.
cd third_party/answer
grep -q 'return 41' answer.c
sed -i 's/return 41/return 42/' answer.c

# Two libraries, of which DALI names only the first.
gcc -shared -fPIC answer.c -Wl,-soname,libinner.so.3 -o "$prefix/lib/libinner.so.3"
echo 'int inner(void); int answer_from_deps(void) { return inner(); }' |
  gcc -shared -fPIC -xc - -xnone "$prefix/lib/libinner.so.3" \
    -Wl,-soname,libanswer.so.1 -o "$prefix/lib/libanswer.so.1"
ln -s libanswer.so.1 "$prefix/lib/libanswer.so"
