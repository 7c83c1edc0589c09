from statreg.cli import main

main()
