from cepsim.cli.main import main

main()
