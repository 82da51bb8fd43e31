sources += files(
  'captures.c',
  'codec.c',
  'decode.c',
  'filter.c',
  'filter_program.c',
  'fragments.c',
  'inputs.c',
  'link.c',
  'loop.c',
  'merge.c',
  'parser.c',
  'pcap.c',
  'pcapng.c',
  'reader.c',
  'slab.c',
  'tunnel.c',
)
deps += [dependency('libpcap'), dependency('zlib'), dependency('libzstd'), dependency('liblzma')]
