import importlib
import pkgutil

import envwire.v1

EVERY_RPC = {
    f"/{service.full_name}/{method.name}": method
    for module in pkgutil.iter_modules(envwire.v1.__path__, "envwire.v1.")
    if module.name.endswith("_pb2")
    for service in importlib.import_module(module.name).DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
"""Each method that the schemas list, by its path."""
