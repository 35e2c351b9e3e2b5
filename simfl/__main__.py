from simfl.cli import main

main()
