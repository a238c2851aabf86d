from clipdebias.cli import main

main()
