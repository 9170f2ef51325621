"""Small nets of the architectures that the corpus lacks, with seeded random weights, as PyTorch exports them."""

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, is_causal):
        super().__init__()
        self.is_causal = is_causal
        self.first, self.second = nn.LayerNorm(32), nn.LayerNorm(32)
        self.query, self.key, self.value, self.merge = (nn.Linear(32, 32) for _ in range(4))
        self.feed = nn.Sequential(nn.Linear(32, 64), nn.GELU("tanh" if is_causal else "none"), nn.Linear(64, 32))

    def forward(self, x):
        normed, length = self.first(x), x.shape[1]
        q, k, v = (part(normed).view(1, length, 4, 8).transpose(1, 2) for part in (self.query, self.key, self.value))
        scores = q @ k.transpose(2, 3) / 8**0.5
        if self.is_causal:
            scores = scores + torch.full((length, length), torch.finfo(torch.float32).min).triu(1)
        x = x + self.merge((scores.softmax(-1) @ v).transpose(1, 2).reshape(1, length, 32))
        return x + self.feed(self.second(x))


class Transformer(nn.Module):
    def __init__(self, is_causal):
        super().__init__()
        self.words, self.places = nn.Embedding(128, 32), nn.Parameter(torch.randn(24, 32))
        self.blocks = nn.Sequential(Block(is_causal), Block(is_causal), nn.LayerNorm(32))
        self.head = nn.Linear(32, 128 if is_causal else 16)

    def forward(self, tokens):
        return self.head(self.blocks(self.words(tokens) + self.places[: tokens.shape[1]]))


class Vit(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.head = nn.Conv2d(3, 32, 8, 8), nn.Linear(32, 10)
        self.blocks = nn.Sequential(Block(False), Block(False))

    def forward(self, image):
        return self.head(self.blocks(self.patches(image).flatten(2).transpose(1, 2)).mean(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.front, self.head = nn.Linear(32, 24), nn.Linear(48, 32)
        self.gru = nn.GRU(24, 24, batch_first=True)
        self.lstm = nn.LSTM(24, 24, batch_first=True, bidirectional=True)

    def forward(self, spectra):
        return self.head(self.lstm(self.gru(self.front(spectra).relu())[0])[0]).sigmoid()


def _unit(inputs, outputs, size, activation, **options):
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, **options)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation)


class Bottleneck(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide = nn.Sequential(_unit(16, 32, 1, nn.ReLU6()), _unit(32, 32, 3, nn.Hardswish(), groups=32))
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(32, 8, 1), nn.ReLU(), nn.Conv2d(8, 32, 1), nn.Hardsigmoid()
        )
        self.narrow = _unit(32, 16, 1, nn.Identity())

    def forward(self, x):
        wide = self.wide(x)
        return x + self.narrow(wide * self.gate(wide))


def mobile():
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10), nn.Softmax(1)
    return nn.Sequential(_unit(3, 16, 3, nn.SiLU(), stride=2), Bottleneck(), nn.MaxPool2d(2), Bottleneck(), *head)


class Unet(nn.Module):
    def __init__(self):
        super().__init__()
        self.top, self.middle = _unit(3, 8, 3, nn.ReLU()), _unit(8, 16, 3, nn.LeakyReLU(0.1))
        self.bottom, self.up = _unit(16, 16, 3, nn.ReLU()), nn.ConvTranspose2d(16, 8, 2, 2)
        self.joined = nn.Sequential(nn.Conv2d(32, 16, 3, padding=1), nn.InstanceNorm2d(16, affine=True), nn.ReLU())
        self.head = nn.Conv2d(16, 4, 3, padding=1)

    def forward(self, image):
        top = self.top(image)
        middle = self.middle(functional.max_pool2d(top, 2))
        bottom = functional.interpolate(self.bottom(functional.avg_pool2d(middle, 2)), scale_factor=2, mode="bilinear")
        return self.head(torch.cat([top, self.up(self.joined(torch.cat([middle, bottom], 1)))], 1))


class Wavenet(nn.Module):
    def __init__(self):
        super().__init__()
        self.front, self.head = nn.Conv1d(1, 16, 5, padding=2), nn.Conv1d(16, 1, 1)
        self.dilated = nn.ModuleList(nn.Conv1d(16, 32, 3, padding=gap, dilation=gap) for gap in (1, 2, 4))
        self.mixes = nn.ModuleList(nn.Conv1d(16, 16, 1) for _ in range(3))

    def forward(self, audio):
        x = self.front(audio)
        for dilated, mix in zip(self.dilated, self.mixes, strict=True):
            signal, gate = dilated(x).split(16, 1)
            x = x + mix(signal.tanh() * gate.sigmoid())
        return self.head(x.relu()).tanh()


NETS = {
    "encoder": lambda: Transformer(False),
    "decoder": lambda: Transformer(True),
    "vit": Vit,
    "recurrent": Recurrent,
    "mobile": mobile,
    "unet": Unet,
    "wavenet": Wavenet,
}


def export(name, feeds, path):
    torch.manual_seed(0)
    net = NETS[name]().eval()
    for module in net.modules():
        # PyTorch's own start lets the signal fade from layer to layer, and leaves each norm the identity.
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, a=0.7)
        elif isinstance(module, nn.LayerNorm | nn.BatchNorm2d | nn.InstanceNorm2d):
            nn.init.uniform_(module.weight, 0.6, 1.4)
            nn.init.normal_(module.bias, std=0.2)
    inputs = tuple(torch.tensor(array) for array in feeds.values())
    # Before opset 17, a LayerNorm is nine nodes.
    opset = 14 if name == "encoder" else 17
    torch.onnx.export(net, inputs, path, input_names=list(feeds), output_names=["y"], opset_version=opset, dynamo=False)
