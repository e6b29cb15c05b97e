"""The user's parts and objects: from a mesh file to what is drawn and what touches."""
