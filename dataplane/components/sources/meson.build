sources += files('feed/deal.c', 'feed/parcel.c', 'feed/task.c', 'feed/thread.c')

# All that can speak to Redis.
plugins += {
  'feeds': {
    'sources': files(
      'redis/client.c',
      'redis/increment.c',
      'redis/ledger.c',
      'redis/push.c',
      'redis/spout.c',
      'redis/writer.c',
    ),
    'deps': [
      dependency('hiredis'),
      dependency('jansson'),
      dependency('libevent'),
      dependency('openssl'),
    ],
  },
}
