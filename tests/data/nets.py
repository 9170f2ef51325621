"""Nets of one input, and files in memory."""

import io

import opscope


def taking(shape, dtype="float32", quantization=None):
    net = opscope.Net()
    net.output(net.add("Identity", net.input("x", shape, dtype, quantization=quantization)), "y")
    return net


def read(source, shape, dtype="float32", stated=None, /, **settings):
    return opscope.read_input(source, taking(shape, dtype, stated), **settings)


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def said(feed):
    return " ".join(feed.assumptions)
