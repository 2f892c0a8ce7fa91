"""The core types of movement data: records, trajectories, stays, time slots and zones.

The sub-packages import, export, prepare and profile data sets. They build on the core, which never imports them.
"""
