"""The jobs of operators.py. Each is a function from a scale, 1 or 10, to the formula of a small model."""

from jobs import elementwise, graphs, images, movement, products, reductions, tables

JOBS = {
    label: job
    for family in (elementwise, reductions, movement, products, images, tables, graphs)
    for label, job in family.JOBS.items()
}
