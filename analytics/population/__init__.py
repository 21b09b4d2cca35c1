"""Shape and asymmetry of a population: who is compared with whom, and the statistics that compare them."""
