"""The ground state of silicon."""

from ase.build import bulk
from gpaw import GPAW, PW

crystal = bulk("Si")
crystal.calc = GPAW(mode=PW(400), kpts=(4, 4, 4), xc="PBE")
crystal.get_potential_energy()
