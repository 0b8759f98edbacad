import numpy as np


def old_speed(fields, dt):
    fields[2] += fields[5] * dt
    fields[5] -= 9.8 * dt


def ignores_dt(fields, dt):
    fields[5] -= 4.9
    fields[2] += fields[5] / 2


def as_if_aos(fields, dt):
    fields[:, 5] -= 9.8 * dt
    fields[:, 2] += fields[:, 5] * dt


def every_field(fields, dt):
    change = np.zeros(fields.shape, np.float32)
    change[5] = -9.8 * dt
    fields += change
    fields[2] += fields[5] * dt


MISTAKES = {
    "to_soa": [
        (lambda particles: particles.T, "bytes have to move"),
        (lambda particles: particles.reshape(6, -1), "every x"),
    ],
    "fall_soa": [
        (old_speed, "old speed"),
        (ignores_dt, "dt = 0.25"),
        (as_if_aos, "field comes first"),
        (every_field, "24 lines, not 8"),
    ],
    "waste_in_big_records": [(32, "whole record"), (16, "share a line")],
}
