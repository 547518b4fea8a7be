"""Racing Despina against its peers: the engines, their turns, and the results."""
