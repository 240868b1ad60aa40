"""A pulse in a silicon waveguide, with its spectrum taken across one end."""

import meep as mp

simulation = mp.Simulation(
    cell_size=mp.Vector3(24, 8),
    resolution=30,
    boundary_layers=[mp.PML(1)],
    geometry=[mp.Block(mp.Vector3(mp.inf, 1), material=mp.Medium(epsilon=12))],
    sources=[mp.Source(mp.GaussianSource(0.15, fwidth=0.1), mp.Ez, mp.Vector3(-10))],
)
simulation.add_flux(0.15, 0.1, 500, mp.FluxRegion(mp.Vector3(10), size=mp.Vector3(0, 6)))
simulation.run(until=25)
simulation.print_times()
