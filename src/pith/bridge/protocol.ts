/** Generated from `host/protocol` by `scripts/protocol`. Do not edit. */
import type { Api, Model as PiModel, Usage } from "@earendil-works/pi-ai";

export interface Events {
	Hello: { params: Hello; result: number };
	Input: { params: Input; result: null };
	Incoming: { params: Incoming; result: null };
	LastMessage: { params: LastMessage; result: null };
	TurnEnd: { params: TurnEnd; result: Drafts | null };
	BeforeTree: { params: BeforeTree; result: TreeAnswer };
	AfterTree: { params: AfterTree; result: null };
	Recall: { params: Recall; result: RecallAnswer };
	Command: { params: Command; result: NewSession | null };
	Complete: { params: Complete; result: Array<Completion> | null };
	Changed: { params: {}; result: null };
	RunStarting: { params: {}; result: null };
	BeforeRequest: { params: {}; result: Compaction | null };
	ToolCalled: { params: {}; result: string | null };
	PiAsks: { params: PiAsks; result: HookAnswer };
	Settled: { params: {}; result: null };
	BeforeRunEnds: { params: BeforeRunEnds; result: Drafts | null };
	RunEnded: { params: {}; result: null };
	Closed: { params: {}; result: null };
}

export interface Reports {
	RequestStarted: RequestStarted;
	RequestProgressed: RequestProgressed;
	RequestEnded: RequestEnded;
}

export interface Services {
	GetState: { params: {}; result: PiState };
	GetBranch: { params: {}; result: Array<any> };
	GetTrust: { params: {}; result: TrustFacts };
	GetModel: { params: GetModel; result: Model | null };
	GetModels: { params: {}; result: Catalogue };
	GetDefaults: { params: {}; result: Defaults };
	Summarize: { params: Summarize; result: Summarized };
	PrimeCache: { params: {}; result: null };
	Append: { params: Append; result: null };
	AddUsage: { params: AddUsage; result: null };
	Steer: { params: Steer; result: null };
	Compact: { params: Compact; result: null };
	Commit: { params: Commit; result: null };
	Edit: { params: Edit; result: null };
	WaitForIdle: { params: {}; result: null };
	Emit: { params: Emit; result: null };
	HandOff: { params: HandOff; result: Gate };
	Notify: { params: Notify; result: null };
	View: { params: View; result: null };
	HoldPanel: { params: HoldPanel; result: null };
	ShowScreen: { params: ShowScreen; result: Answer };
	GetTyped: { params: {}; result: string };
	SelectDialog: { params: SelectDialog; result: string | null };
	EditDialog: { params: EditDialog; result: string | null };
}

export type AddUsage = {
	provider: string;
	model: string;
	usage: Usage;
	note: string;
	kind: string;
};

export type AfterTree = {
	oldLeafId: string | null;
	hasSummary: boolean;
};

export type Answer = {
	key: string;
	value?: string;
	edited?: boolean;
	checked?: Array<string>;
	query?: string;
	view?: string;
	width?: number;
	height?: number;
};

export type Append = {
	customType: string;
	data: any;
};

export type BeforeRunEnds = {
	isAborted?: boolean;
};

export type BeforeTree = {
	commonAncestorId: string | null;
	instructions?: string;
};

export type Catalogue = {
	all: Array<Model>;
	scoped: Array<string>;
};

export type Command = {
	name: string;
	args: string;
};

export type Commit = {
	leafId: string | null;
	compaction: Compaction;
};

export type Compact = {
	instructions: string;
};

export type Compaction = {
	summary: string;
	firstKeptEntryId: string;
	tokensBefore: number;
	details: any;
	usage?: Usage;
};

export type Complete = {
	name: string;
	prefix: string;
};

export type Completion = {
	value: string;
	label: string;
	description: string;
};

export type Defaults = {
	level: string;
	model?: string | null;
};

export type Drafts = {
	drafts: Array<any>;
	continueRun: boolean;
};

export type Edit = {
	drafts: Array<any>;
};

export type EditDialog = {
	title: string;
	value: string;
};

export type Emit = {
	channel: string;
	data: any;
};

export type Entry = {
	type: "Entry";
	title: string;
	text: string;
	problem: string;
	cancel: string;
	keys: Partial<Record<string, string>>;
	value: string;
	multiline: boolean;
};

export type ForkBody = {
	type: "fork";
	number: number;
	path: Array<string | number>;
	items: Array<any>;
	before: Array<any>;
	effort: any | null;
	hasImages: boolean;
};

export type Gate = {
	cancel: boolean;
	handoffEntryId?: any;
	rival?: string;
};

export type GetModel = {
	provider: string;
	id: string;
	level: string;
	route: boolean;
};

export type HandOff = {
	reason: "manual" | "overflow" | "threshold";
	instructions: string;
	preparation: Preparation | null;
	asksRivals: boolean;
	channel: string;
};

export type Hello = {
	protocol: number;
	agentDir: string;
	cwd: string;
	mode: "json" | "print" | "rpc" | "tui";
	sessionId?: string;
	sessionFile?: string | null;
	parentSession?: string;
	isNewFork?: boolean;
	canBill?: boolean;
	takenCommands?: Array<string>;
	lostParts?: Array<"events" | "headers" | "payloads" | "routes" | "saving">;
	memory?: unknown;
};

export type HoldPanel = {
	panel: string;
};

export type HookAnswer = {
	compaction: Compaction | null;
	leaveToPi: [read: Array<string>, modified: Array<string>] | null;
};

export type Incoming = {
	message: any;
	piTokens?: number | null;
};

export type Input = {
	text: string;
	source: string;
	isQueued: boolean;
};

export type JobRequest = {
	jobId: string;
	requestId: string;
	provider: string;
	model: string;
	baseUrl: string;
	thinkingLevel: string;
	messageCount: number;
	isFork: boolean;
	maxTokens?: number | null;
};

export type LastMessage = {
	message: any;
	tooLong: boolean;
};

export type LastRequest = {
	number: number;
	leafId: string;
	model: string;
	thinkingLevel: string;
	sentAt: number;
	usedAt: number;
	hasEffortItem?: boolean;
};

export type LeftSummary = {
	summary: string;
	details: any;
	usage?: Usage;
};

export type Menu = {
	type: "Menu";
	title: string;
	text: string;
	problem: string;
	cancel: string;
	keys: Partial<Record<string, string>>;
	rows: Array<Row>;
	at: string;
	checked: Array<string>;
	multiple: boolean;
	query: string | null;
	views: Partial<Record<string, Array<string>>>;
	view: string;
};

export type Model = {
	provider: string;
	id: string;
	name?: string;
	api?: string;
	baseUrl?: string;
	contextWindow?: number;
	maxTokens?: number;
	cost?: PiModel<Api>["cost"];
	promptCache?: Partial<Record<string, number>> | null;
	cacheRetention?: string | null;
	compat?: PiModel<Api>["compat"];
	isSubscription?: boolean;
	levels?: Array<string>;
	level?: string;
	authenticated?: boolean;
};

export type ModelReply = {
	message: any;
	tooLong: boolean;
};

export type NativeBody = {
	type: "native";
	preparation: any;
	instructions: string;
};

export type NewSession = {
	entries: Array<[string, any]>;
	compaction: Compaction;
	warning: string;
	firstMessage: string;
};

export type Notify = {
	text: string;
	level: "error" | "info" | "warning";
	stderr: boolean;
	afterRedraw: boolean;
};

export type Page = {
	type: "Page";
	title: string;
	text: string;
	problem: string;
	cancel: string;
	keys: Partial<Record<string, string>>;
	rows: Array<Array<Span>>;
	status: string;
	prompt: string;
	typed: string;
	width: number;
	height: number;
};

export type PiAsks = {
	reason: "manual" | "overflow" | "threshold";
	instructions?: string;
};

export type PiState = {
	entries: Array<any>;
	leafId: string | null;
	thinkingLevel: string;
	settings: [enabled: boolean, reserve_tokens: number, keep_recent_tokens: number];
	retries: boolean;
	tools: Array<string>;
	model?: Model | null;
	routed?: Model | null;
	lastRequest?: LastRequest | null;
	hasRequestFilter?: boolean;
};

export type Preparation = {
	firstKeptEntryId: string;
	historyIds: Array<string>;
	turnPrefixIds: Array<string>;
	isSplitTurn: boolean;
	tokensBefore: number;
	files: [read: Array<string>, modified: Array<string>];
	previousSummary: string | null;
};

export type PromptBody = {
	type: "prompt";
	system: string;
	user: string;
};

export type Recall = {
	query?: string | null;
	id?: string | null;
	all?: boolean;
};

export type RecallAnswer = {
	text: string;
	imagesOf: string | null;
	images: Array<any>;
};

export type RequestEnded = {
	request: JobRequest;
	reply: ModelReply;
	durationMs: number;
};

export type RequestProgressed = {
	request: JobRequest;
	characters: number;
};

export type RequestStarted = {
	request: JobRequest;
};

export type Row = [string, string, string, string, string, string, string];

export type SelectDialog = {
	title: string;
	options: Array<string>;
};

export type ShowScreen = {
	panel: string;
	screen: Menu | Entry | Page;
};

export type Span = ["accent" | "error" | "heading" | "hit" | "mdCode" | "muted" | "success" | "text" | "warning", string];

export type Steer = {
	content: string;
	customType: string;
	display: boolean;
};

export type Summarize = {
	jobId: string;
	provider: string;
	id: string;
	level: string;
	replyLimit: number;
	body: PromptBody | NativeBody | ForkBody;
	headers: Partial<Record<string, string>>;
};

export type Summarized = {
	replies: Array<ModelReply>;
	summary?: string | null;
	error?: string | null;
};

export type TreeAnswer = {
	summary?: LeftSummary;
	cancel?: boolean;
};

export type TrustFacts = {
	trusted: boolean;
	saved: boolean | null;
	byDefault: string;
	asked: boolean;
	approved?: boolean | null;
};

export type TurnEnd = {
	outcome: string;
	drafts: Array<any>;
};

export type View = {
	watch: Array<"agent_before_settle" | "agent_end" | "context" | "tool_call" | "turn_end" | "turn_start">;
	boundThinking: Partial<Record<string, Array<string>>>;
	joinsSummaryToPrompt: boolean;
	status: Array<string>;
	waiting: string | null;
	tool: any | null;
	forbidsFallback: boolean;
	memory: unknown;
};
