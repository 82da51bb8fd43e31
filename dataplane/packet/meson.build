sources += files(
  'capture.c',
  'codec.c',
  'decode.c',
  'filter.c',
  'fragments.c',
  'frame.c',
  'link.c',
  'pcap.c',
  'pcapng.c',
  'reader.c',
  'slab.c',
  'tunnel.c',
)
deps += [dependency('libpcap'), dependency('zlib'), dependency('libzstd'), dependency('liblzma')]
