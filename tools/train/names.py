"""The backbones that the recipes name. Their commands' help lists these without loading torch."""

SMALL_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
SMALL_SIDE_PX = 160  # half the work of the full input, in training and in use
FULL_SIDE_PX = 224
ALEXNET_1024 = "alexnet-1024"  # the banana paper's best: AlexNet's convolutions under a new, narrower head
PAPER = ("alexnet", "googlenet", "vgg16", "vgg19", "resnet50", "resnet101", "densenet121", "densenet201", ALEXNET_1024)
