"""A pulse in a silicon waveguide, with the spectrum of its field taken near one end."""

import meep as mp

simulation = mp.Simulation(
    cell_size=mp.Vector3(24, 8),
    resolution=30,
    boundary_layers=[mp.PML(1)],
    geometry=[mp.Block(mp.Vector3(mp.inf, 1), material=mp.Medium(epsilon=12))],
    sources=[mp.Source(mp.GaussianSource(0.15, fwidth=0.1), mp.Ez, mp.Vector3(-10))],
)
simulation.add_dft_fields([mp.Ez], 0.15, 0.1, 200, center=mp.Vector3(7), size=mp.Vector3(6, 6))
simulation.run(until=100)
simulation.print_times()
