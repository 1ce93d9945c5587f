"""The evidence miner: rules learned from errors and outcomes, with no model."""
