"""The runner, a shell script that starts commands in every sandbox, and its client on the host."""
