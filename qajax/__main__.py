from qajax.cli import main

main()
