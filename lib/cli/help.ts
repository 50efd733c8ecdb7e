export const HELP = `Usage: nestjs-zookeeper-lock ACTION [OPTIONS]

  list                    Every lock that is held or queued for
  inspect NAME            Who holds the lock, and who is in its queue
  revoke NAME             Ask its holders to give it up
  jobs                    Each scheduled job's last run and last success
  run NAME -- COMMAND...  Run a command under the lock, with ZOOKEEPER_FENCING_TOKEN set

  --json                  Print JSON (not for run)
  --wait-timeout TIME     For run and revoke: 0, 500ms, 10m or infinity. Default 30s

For run:
  --fair, --shared, --permits N   The kind of lock. Default: exclusive
  --hold-timeout TIME     After this long, end the command and then give the lock up
  --kill-after TIME       From SIGTERM to SIGKILL, when the command must end. Default 1s

Connecting. Each has a variable too: ZOOKEEPER_CONNECT, ZOOKEEPER_ROOT_PATH and so on.
  --connect HOSTS         host[:port],...[/chroot]. Default 127.0.0.1:2181
  --root-path PATH        Default /locks
  --connect-timeout TIME  Default 15s
  --session-timeout TIME  Default 10s
  --username NAME         The password comes from ZOOKEEPER_PASSWORD
  --tls                   Implied by each of the following
  --tls-ca FILE, --tls-cert FILE, --tls-key FILE, --tls-pfx FILE, --tls-servername NAME
                          A passphrase comes from ZOOKEEPER_TLS_PASSPHRASE

Exit status: 64 bad usage, 69 ZooKeeper unreachable or refusing, 75 busy, 76 lock lost.
Otherwise run exits as its command did.`;
