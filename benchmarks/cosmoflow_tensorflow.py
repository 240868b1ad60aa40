"""The TensorFlow side of cosmoflow.py, which runs this in the peer's own Python."""

import json
import os
import resource
import sys
from pathlib import Path
from time import perf_counter

import keras
import numpy as np
import tensorflow as tf

FEATURES = {"x": tf.io.FixedLenFeature([], tf.string), "y": tf.io.FixedLenFeature([4], tf.float32)}


def samples(folder: Path) -> tf.data.Dataset:
    files = sorted(map(str, folder.glob("*.tfrecord")))
    records = tf.data.TFRecordDataset(files, compression_type="GZIP")
    return records.map(lambda record: tf.io.parse_single_example(record, FEATURES))


def batches(folder: Path, size: int, batch: int) -> tf.data.Dataset:
    def decode(sample):
        return tf.reshape(tf.io.decode_raw(sample["x"], tf.int16), (size,) * 3 + (4,)), sample["y"]

    return samples(folder).map(decode).batch(batch, drop_remainder=True)


def trainer(size: int, dropout: float, xla: bool = False):
    layers = [keras.Input((size, size, size, 4))]
    for filters in (32, 64, 128, 256, 512):
        convolution = keras.layers.Conv3D(filters, 3, padding="same")
        layers += [convolution, keras.layers.LeakyReLU(0.3), keras.layers.MaxPool3D(2)]
    layers.append(keras.layers.Flatten())
    for width in (128, 64):
        dense = keras.layers.Dense(width)
        layers += [dense, keras.layers.LeakyReLU(0.3), keras.layers.Dropout(dropout)]
    model = keras.Sequential([*layers, keras.layers.Dense(4, "tanh", dtype="float32")])
    optimizer = keras.optimizers.SGD(0.001, momentum=0.9)

    @tf.function(jit_compile=xla)
    def step(counts, targets):
        x = tf.math.log(tf.cast(counts, tf.float32) + 1)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(1.2 * model(x, training=True) - targets))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    return model, step


def time(folder: Path, size: int, batch: str, precision: str, steps: str, xla: str) -> dict:
    if precision == "bfloat16":
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
    _, step = trainer(size, dropout=0.5, xla=bool(int(xla)))
    source, times = iter(batches(folder, size, int(batch)).repeat().prefetch(2)), []
    for _ in range(2 + int(steps)):
        step(*next(source)).numpy()
        times.append(perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"step": (times[-1] - times[1]) / int(steps), "peak": peak}


def check(folder: Path, size: int) -> dict:
    """Write a copy of each file, and train on each once from the given weights."""
    for index, sample in enumerate(samples(folder)):
        example = tf.train.Example()
        example.features.feature["x"].bytes_list.value.append(sample["x"].numpy())
        example.features.feature["y"].float_list.value.extend(sample["y"].numpy())
        with tf.io.TFRecordWriter(str(folder / f"{index}.copy"), "GZIP") as writer:
            writer.write(example.SerializeToString())
    model, step = trainer(size, dropout=0)
    model.set_weights(list(np.load(folder / "start.npz").values()))
    losses = [float(step(*batch)) for batch in batches(folder, size, 1)]
    np.savez(folder / "end.npz", *model.get_weights())
    return {"losses": losses}


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(len(os.sched_getaffinity(0)))
    task, folder, size, *rest = sys.argv[1:]
    print(json.dumps({"time": time, "check": check}[task](Path(folder), int(size), *rest)))
