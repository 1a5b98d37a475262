"""The engine that runs beside Pi: its stdio server, commands, status and log."""
