from effprobe.cli.app import main

main()
