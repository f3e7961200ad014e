"""The real scheduler, from the watch cache to the executor, in virtual time against two faulty fakes."""
