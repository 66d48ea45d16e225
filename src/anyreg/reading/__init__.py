"""Files, frames and streams to typed columns, each row once."""
