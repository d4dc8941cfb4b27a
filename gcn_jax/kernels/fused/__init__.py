"""Any function of one edge, with its gather and its reduction, as a single operation."""
