from lakestow.cli.main import main

main()
