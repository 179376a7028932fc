"""What is particular to hearts: pose, tissue maps, the atlas and clinical indices."""
