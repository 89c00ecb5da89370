"""Terminal UI and command-line interface of edge-arm. Only the `edge-arm` command is public."""
