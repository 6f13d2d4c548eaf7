"""Stands in front of the registry on port 5000, as public registries' token services do."""

from http.server import BaseHTTPRequestHandler, HTTPServer

LOGIN = "Basic YWRhOm9wZW4gc2VzYW1l"
TOKEN_URL = "/token?service=lab&scope=repository%3Atiny%3Apull"
issued = []


class Front(BaseHTTPRequestHandler):
    def do_GET(self):
        given = self.headers["Authorization"]
        if self.path == TOKEN_URL and given == LOGIN:
            issued.append(f"Bearer t{len(issued)}")
            return self.reply(200, {}, f'{{"access_token": "t{len(issued) - 1}"}}')
        # Each token is good for one request, as if it had then run out.
        if issued and given == issued[-1]:
            issued.append("spent")
            return self.reply(307, {"Location": f"http://127.0.0.1:5000{self.path}"})
        challenge = 'Bearer realm="http://127.0.0.1:5001/token",service="lab"'
        self.reply(401, {"WWW-Authenticate": challenge})

    def reply(self, status, headers, body=""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


HTTPServer.server_bind = lambda self: self.socket.bind(self.server_address)  # no name lookup
server = HTTPServer(("127.0.0.1", 5001), Front)
print("listening", flush=True)
server.serve_forever()
