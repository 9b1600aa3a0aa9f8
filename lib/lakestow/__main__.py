from lakestow.cli.main import console

console()
