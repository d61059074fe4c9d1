from sovereign.commands.cli import main

main()
