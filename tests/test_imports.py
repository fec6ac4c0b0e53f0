import graphlib

import grimp


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("t2t", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # A cycle raises an error.
    assert order.index("t2t.errors") < order.index("t2t.bin.trainer")
