from streamica.cli import main

main()
