"""The question bank: generators whose numbers differ for each student."""
