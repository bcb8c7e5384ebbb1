"""The fork server: it takes Pitot's connections, imports what their jobs share, and forks a supervisor for each."""
