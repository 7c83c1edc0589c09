"""The rules behind `check`. Each reports a problem only when it is both real and large enough to matter."""
