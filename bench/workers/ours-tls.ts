// The same program in processes of its own. Their address tells them to use TLS.
import './ours';
