"""From files to descriptions. Where the evidence allows several readings, a detector asks."""
