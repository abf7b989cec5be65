from daliforge.cli.main import main

main()
