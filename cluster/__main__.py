from cluster.cli.main import main

main()
