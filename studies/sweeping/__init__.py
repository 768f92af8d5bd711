"""The sweep: networks x layers x regions x subjects."""
