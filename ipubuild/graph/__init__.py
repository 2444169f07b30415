"""What is computed: operators, the graph builder and a numpy reference."""
