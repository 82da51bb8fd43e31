sources += files(
  'address.c',
  'feed/deal.c',
  'feed/parcel.c',
  'feed/task.c',
  'feed/thread.c',
  'file.c',
  'http_client.c',
  'http_server.c',
  'loop.c',
  'thread.c',
)
deps += [dependency('libevent'), dependency('libevent_openssl'), dependency('openssl')]
