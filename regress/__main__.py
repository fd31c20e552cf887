from regress.cli.main import main

main()
