"""Name and device scopes."""

from functools import partial

from netbrew.builder import scopes

NameScope = scopes.name_scope
EmptyNameScope = partial(scopes.name_scope, "", reset=True)
CurrentNameScope = scopes.current_prefix
DeviceScope = scopes.device_scope
EmptyDeviceScope = scopes.no_device_scope
CurrentDeviceScope = scopes.current_device
_NAMESCOPE_SEPARATOR = scopes.SEPARATOR
