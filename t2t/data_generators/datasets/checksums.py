"""SHA-256 checksums of the data sets' downloads, as TensorFlow Datasets 4.9.10 publishes them."""

# By URL without its scheme. A file that TensorFlow Datasets takes from another address is left out.
SHA256 = {
    "ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz": (
        "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe"
    ),
    "data.statmt.org/wmt18/translation-task/rapid2016.tgz": (
        "41557dd5d8f0ed3a6d98bce3b798b1a9d3b68361eb99d902329ddbb943a6b55a"
    ),
    "data.statmt.org/wmt18/translation-task/training-parallel-ep-v8.tgz": (
        "953eaf7f24dcfc87eff6845d13ec6ca8acbee0ccf7edf4063b8b94e943933a96"
    ),
    "data.statmt.org/wmt18/translation-task/training-parallel-nc-v13.tgz": (
        "17992b7e919cfb754c60f4e754148bc23b80706ad0ed7b34150831a554b40c91"
    ),
    "dl.fbaipublicfiles.com/glue/data/SST-2.zip": (
        "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa"
    ),
    "huggingface.co/datasets/abisee/cnn_dailymail/resolve/"
    "11343c3752184397d56efc19a8a7cceb68089318/data/cnn_stories.tgz": (
        "e8fbc0027e54e0a916abd9c969eb35f708ed1467d7ef4e3b17a56739d65cb200"
    ),
    "huggingface.co/datasets/abisee/cnn_dailymail/resolve/"
    "11343c3752184397d56efc19a8a7cceb68089318/data/dailymail_stories.tgz": (
        "ad69010002210b7c406718248ee66e65868b9f6820f163aa966369878d14147e"
    ),
    "rail.eecs.berkeley.edu/datasets/bair_robot_pushing_dataset_v0.tar": (
        "c6f8d164ab2be07174ef597e3e070d7466f3142caddc467b6af119b9458cd9cd"
    ),
    "raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/all_test.txt": (
        "c4f5efb5ec2126430a5c156efbd13d0e9c4cb490169e552c38b4a51981a009bd"
    ),
    "raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/all_train.txt": (
        "a5cee49f3a6c862c26ce29308236d2a99625ab6c86a43be22d5206b2790d8029"
    ),
    "raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/all_val.txt": (
        "81887e982b045083409c6ee838aede8ff4b97291605bcfb21bffc456a16991db"
    ),
    # Not in TensorFlow Datasets. Several projects that fetch this mirror pin this checksum.
    "s3.amazonaws.com/text-datasets/babi_tasks_1-20_v1-2.tar.gz": (
        "84f5296ab9a1ad0dc9464e08c491d65cd08830fca3acae9ab86f75e0fb81573c"
    ),
    "s3.amazonaws.com/web-language-models/paracrawl/release1/"
    "paracrawl-release1.en-et.zipporah0-dedup-clean.tgz": (
        "1c3065a8e04a5a6d09d5d5c72ece8aeabcc418eb48cf85038bba6cdef638dc7d"
    ),
    "storage.googleapis.com/cvdf-datasets/mnist/t10k-images-idx3-ubyte.gz": (
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
    ),
    "storage.googleapis.com/cvdf-datasets/mnist/t10k-labels-idx1-ubyte.gz": (
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
    ),
    "storage.googleapis.com/cvdf-datasets/mnist/train-images-idx3-ubyte.gz": (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
    ),
    "storage.googleapis.com/cvdf-datasets/mnist/train-labels-idx1-ubyte.gz": (
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
    ),
    "www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz": (
        "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
    ),
    "www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz": (
        "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
    ),
    "www.statmt.org/lm-benchmark/1-billion-word-language-modeling-benchmark-r13output.tar.gz": (
        "01ba60381110baf7f189dfd2b8374de371e8c9a340835793f190bdae9e90a34e"
    ),
    "www.statmt.org/wmt10/training-giga-fren.tar": (
        "3ff8319f6919393520559bfbc7ad6a747ec81b3abc7be9993b338d4b017b4d9a"
    ),
    "www.statmt.org/wmt13/training-parallel-commoncrawl.tgz": (
        "c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5"
    ),
    "www.statmt.org/wmt13/training-parallel-europarl-v7.tgz": (
        "0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7"
    ),
    "www.statmt.org/wmt13/training-parallel-un.tgz": (
        "29141b5c1eba149a94f7a59d3b1a834b2e47fe0f8758d68dcd77a3d3f497ee47"
    ),
    "www.statmt.org/wmt14/training-parallel-nc-v9.tgz": (
        "cb8953f292298e6877ae433c98912b927cb0766b303f4540512ddd286c748485"
    ),
}
