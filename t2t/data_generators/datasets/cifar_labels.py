"""The names of CIFAR's classes, in the order of their ids."""

CIFAR10 = "airplane automobile bird cat deer dog frog horse ship truck".split()

CIFAR100 = """apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus
    butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab
    crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard
    lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse mushroom
    oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine
    possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake
    spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger tractor
    train trout tulip turtle wardrobe whale willow_tree wolf woman worm""".split()

CIFAR20 = (
    "aquatic mammals, fish, flowers, food containers, fruit and vegetables, household electrical "
    "devices, household furniture, insects, large carnivores, large man-made outdoor things, large "
    "natural outdoor scenes, large omnivores and herbivores, medium-sized mammals, non-insect "
    "invertebrates, people, reptiles, small mammals, trees, vehicles 1, vehicles 2"
).split(", ")
