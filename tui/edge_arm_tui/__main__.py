from edge_arm_tui.cli import main

main()
